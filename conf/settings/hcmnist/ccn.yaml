defaults:
  - /settings/general/ccn@_here_
