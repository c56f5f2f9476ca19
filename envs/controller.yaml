# For `--sdm conda`. The script beside this file installs the pins of controller.txt.
channels: [conda-forge]
dependencies: [python=3.11, pip]
