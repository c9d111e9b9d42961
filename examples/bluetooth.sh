#!/bin/sh
# A Bluetooth array: train in an office, then adapt to a hall from ten placements. Run it in an empty folder.
set -e
python "$(dirname "$0")/stand_in_files.py" bluetooth # simulated office/, hall/ and check/; use your own instead
array="$(dirname "$0")/bluetooth-array.toml"

doakit train office/labels.csv --array "$array" -o office.doa
doakit adapt office.doa --labelled hall/labels.csv --array "$array" -o hall.doa
doakit estimate check/*.jsonl --array "$array" --model hall.doa --pool -o bearings.csv
doakit evaluate check/labels.csv --array "$array" --model office.doa --model hall.doa
