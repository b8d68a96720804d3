defaults:
  - /settings/general/ganite@_here_
