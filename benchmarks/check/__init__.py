"""How well `zoo check` names faults that are planted in real code, for docs/check.md."""
