"""Write the short entries of fortune files as a table of text and label, for `repalign benchmark --language`.

python examples/fortunes_table.py fortunes.csv
"""

import csv
import sys
from pathlib import Path

from common import FORTUNES, read_sentences

TOPICS = [FORTUNES[0].with_name(name) for name in ("computers", "politics", "science", "men-women", "work")]

with Path(sys.argv[1]).open("w", encoding="utf-8", newline="") as file:
    sentences = read_sentences(TOPICS, 1000, most_words=18)
    csv.writer(file).writerows(
        [("text", "label"), *((text, TOPICS[at].name) for text, at in sentences.items())]
    )
