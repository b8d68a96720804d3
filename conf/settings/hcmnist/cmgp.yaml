defaults:
  - /settings/general/cmgp@_here_
