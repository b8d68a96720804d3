from noflite.cli import main

raise SystemExit(main())
