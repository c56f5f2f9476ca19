#!/bin/bash
# Written by pin.sh, for the pins f73a9300905f.
python -m pip install -r "$REFUSAL_AUDIT_PINS/controller.txt"
