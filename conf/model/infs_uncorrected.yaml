defaults:
  - infs
  - _self_

correction: false
