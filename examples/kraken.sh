#!/bin/sh
# KrakenSDR recordings and a sheet of their angles, to a model for that room. Run it in an empty folder.
set -e
python "$(dirname "$0")/stand_in_files.py" kraken # simulated survey/ and check/; use your own instead

doakit info survey/spot0.iqf --array kraken:0.2
doakit dataset survey/labels.csv --array kraken:0.2 -o survey.npz
doakit train --array kraken:0.2 --frequency 433.92MHz -o anywhere.doa
doakit adapt anywhere.doa --labelled survey.npz -o here.doa
doakit estimate check/*.iqf --model here.doa -o bearings.csv
doakit evaluate check/labels.csv --model here.doa
