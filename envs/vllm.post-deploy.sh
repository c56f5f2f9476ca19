#!/bin/bash
# Written by pin.sh, for the pins f9b76f0bb7f4.
python -m pip install --no-deps -r "$REFUSAL_AUDIT_PINS/vllm.txt"
