"""An exporter's error in one line. Its own message can run to pages, in terminal colours."""

import re


def first_line(error: BaseException) -> str:
    lines = re.sub(r"\x1b\[\d+m", "", str(error)).strip().splitlines() or [""]
    # Keras and LiteRT give the location first, and the cause later.
    told = [line for line in lines if re.match(r"TF Select ops:|Custom ops:", line)]
    told += [line for line in lines if line and not line.startswith("Exception encountered when")]
    return f"{type(error).__name__}: {(told or lines)[0][:300].rstrip('.')}"
