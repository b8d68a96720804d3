defaults:
  - /settings/general/noflite@_here_
