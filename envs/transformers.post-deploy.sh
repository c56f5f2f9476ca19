#!/bin/bash
# Written by pin.sh, for the pins ad92a5a7cb0c.
python -m pip install -r "$REFUSAL_AUDIT_PINS/transformers.txt"
