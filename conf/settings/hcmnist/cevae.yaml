defaults:
  - /settings/general/cevae@_here_
