"""What a pandas `Styler` shows, as a frame. What it hides or masks does not get through.

pandas has no public way to ask for this short of rendering, so its attributes are read. If they
change, this raises, and nothing is sent.
"""

import sys
from typing import Any


def visible(styler: Any) -> Any:
    frame = styler.data.copy(deep=False)
    for place, values in _formatted_columns(styler).items():
        frame.isetitem(place, values)
    frame.index = _labels(frame.index, _chosen(styler._display_funcs_index), styler.hide_index_)
    # These are kept by level and then by place, the other way round from the index's.
    chosen = _chosen(styler._display_funcs_columns)
    header_formats = {key[::-1]: write for key, write in chosen.items()}
    frame.columns = _labels(frame.columns, header_formats, styler.hide_columns_)
    if len(styler.hidden_columns):
        frame = frame.iloc[:, _all_but(styler.hidden_columns, frame.shape[1])]
    if len(styler.hidden_rows):
        frame = frame.iloc[_all_but(styler.hidden_rows, len(frame))]
    if all(styler.hide_index_):
        frame = frame.reset_index(drop=True)
    if styler.concatenated:
        return sys.modules["pandas"].concat([frame, *map(visible, styler.concatenated)])
    return frame


def _all_but(hidden: Any, length: int) -> Any:
    numpy = sys.modules["numpy"]
    return numpy.delete(numpy.arange(length), list(hidden))


def _formatted_columns(styler: Any) -> dict[int, Any]:
    """The columns that have a format, with their cells as they are shown."""
    columns: dict[int, Any] = {}
    for (row, place), write in _chosen(styler._display_funcs).items():
        if place not in columns:
            columns[place] = styler.data.iloc[:, place].to_numpy(dtype=object, copy=True)
        columns[place][row] = str(write(columns[place][row]))
    return columns


def _chosen(formats: Any) -> dict[tuple[int, int], Any]:
    """The user's own formats. Rendering enters the default for each cell, which only rounds."""
    usual = formats.default_factory()
    return {key: write for key, write in formats.items() if not _is_usual(write, usual)}


def _is_usual(write: Any, usual: Any) -> bool:
    if getattr(write, "func", None) is not usual.func:
        return False
    keywords = {key: value for key, value in write.keywords.items() if value is not False}
    return bool(keywords == usual.keywords)


def _labels(labels: Any, formats: Any, hidden: list[bool]) -> Any:
    """An index with its formats applied and its hidden levels dropped."""
    pandas = sys.modules["pandas"]
    if all(hidden):
        return pandas.RangeIndex(len(labels))
    if not formats and not any(hidden):
        return labels
    levels = [list(labels.get_level_values(level)) for level in range(labels.nlevels)]
    for (place, level), write in formats.items():
        levels[level][place] = str(write(levels[level][place]))
    kept = [level for level in range(labels.nlevels) if not hidden[level]]
    if len(kept) == 1:
        return pandas.Index(levels[kept[0]], name=labels.names[kept[0]])
    names = [labels.names[level] for level in kept]
    return pandas.MultiIndex.from_arrays([levels[level] for level in kept], names=names)
