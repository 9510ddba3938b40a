"""The form in which a study hands over its numbers."""

Row = dict[str, float | int | str]
Tables = dict[str, list[Row]]
"""Named tables, each a list of rows with the same columns."""
