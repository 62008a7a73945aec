import sys

from kubewright.tools.setup import main

sys.exit(main())
