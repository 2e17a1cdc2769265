from specloop.cli import main

raise SystemExit(main())
