#!/usr/bin/env python
from backwave_dash.cli import main

if __name__ == "__main__":
    main()
