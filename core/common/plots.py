"""The few kinds of plot that the report uses, as Plotly's JSON, in colour-blind-safe colours."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from specloop.schemas.report import Figure

Trace = dict[str, Any]

BLUE, ORANGE, GREEN, PINK, BLACK = "0,114,178", "213,94,0", "0,158,115", "204,121,167", "30,30,30"
PALETTE = (BLUE, ORANGE, GREEN, PINK, BLACK)
_DIVERGING = [[0, "#053061"], [0.25, "#4393c3"], [0.5, "#fff"], [0.75, "#d6604d"], [1, "#67001f"]]
_MAX_PIXELS = 200


def line(x: ArrayLike, y: ArrayLike, name: str, colour: str = BLUE) -> Trace:
    style = {"color": f"rgb({colour})"}
    return {"x": _pack(x), "y": _pack(y), "name": name, "mode": "lines", "line": style}


def dots(x: ArrayLike, y: ArrayLike, name: str, colour: str = ORANGE, size: int = 8) -> Trace:
    style = {"color": f"rgb({colour})", "size": size}
    return {"x": _pack(x), "y": _pack(y), "name": name, "mode": "markers", "marker": style}


def band(
    x: np.ndarray,
    mean: np.ndarray,
    reach: np.ndarray | tuple[np.ndarray, np.ndarray],
    name: str,
    colour: str = BLUE,
) -> list[Trace]:
    """A line, shaded `reach` to each side or between a pair of limits."""
    low, high = reach if isinstance(reach, tuple) else (mean - reach, mean + reach)
    outline = line(np.r_[x, x[::-1]], np.r_[high, low[::-1]], name, colour)
    shade = {"fill": "toself", "fillcolor": f"rgba({colour},0.22)", "line": {"width": 0}}
    return [
        outline | shade | {"showlegend": False, "hoverinfo": "skip"},
        line(x, mean, name, colour),
    ]


def chart(title: str, x_label: str, y_label: str, traces: Sequence[Trace]) -> Figure:
    layout = {
        "xaxis": {"title": {"text": x_label}, "exponentformat": "none"},
        "yaxis": {"title": {"text": y_label}, "exponentformat": "power"},
        "legend": {"orientation": "h", "y": 1.12},
        "margin": {"t": 30, "r": 20, "b": 50, "l": 70},
        "height": 340,
    }
    return Figure(title=title, plot={"data": list(traces), "layout": layout})


def maps(
    title: str,
    x: tuple[str, np.ndarray],
    y: tuple[str, np.ndarray],
    panels: Mapping[str, np.ndarray],
    steps: Sequence[str] = ("",),
) -> Figure:
    """Maps `panels[name][step, x, y]` side by side on one scale, with a slider over the steps."""
    (x_label, x_values), (y_label, y_values) = x, y
    x_step, y_step = (-(-len(values) // _MAX_PIXELS) for values in (x_values, y_values))
    low = min(float(np.nanmin(values)) for values in panels.values())
    peak = max(float(np.nanmax(np.abs(values))) for values in panels.values())
    signed = {"colorscale": _DIVERGING, "cmin": -peak, "cmax": peak}
    layout: dict[str, Any] = {
        "coloraxis": (signed if low < 0 else {"colorscale": "Viridis"})
        | {"colorbar": {"thickness": 14, "exponentformat": "power"}},
        "yaxis": {"title": {"text": y_label}, "exponentformat": "none"},
        "margin": {"t": 30, "r": 20, "b": 50, "l": 70},
        "height": 440 if len(steps) > 1 else 380,
        "annotations": [],
    }
    data = []
    for column, (name, values) in enumerate(panels.items()):
        axis = str(column + 1) if column else ""
        left, right = (column + 0.04) / len(panels), (column + 0.96) / len(panels)
        layout[f"xaxis{axis}"] = {
            "title": {"text": x_label},
            "domain": [left, right],
            "exponentformat": "none",
        }
        place = {"xref": "paper", "yref": "paper", "x": (left + right) / 2, "y": 1}
        anchor = {"xanchor": "center", "yanchor": "bottom", "showarrow": False}
        layout["annotations"].append({"text": name} | place | anchor)
        data += [
            {
                "type": "heatmap",
                "name": name,
                "x": _pack(x_values[::x_step]),
                "y": _pack(y_values[::y_step]),
                "z": _pack(image[::x_step, ::y_step].T),
                "xaxis": f"x{axis}",
                "coloraxis": "coloraxis",
                "visible": step == 0,
            }
            for step, image in enumerate(values)
        ]
    if len(steps) > 1:
        shown = [[each == step for each in range(len(steps))] for step in range(len(steps))]
        stops = [
            {"label": label, "method": "restyle", "args": ["visible", visible * len(panels)]}
            for label, visible in zip(steps, shown, strict=True)
        ]
        layout["sliders"] = [{"steps": stops, "pad": {"t": 45}}]
    return Figure(title=title, plot={"data": data, "layout": layout}, wide=len(panels) > 1)


def _pack(values: ArrayLike) -> dict[str, str]:
    """Plotly's binary form of an array."""
    array = np.ascontiguousarray(values, dtype="<f4")
    shape = ",".join(map(str, array.shape))
    return {"dtype": "f4", "bdata": base64.b64encode(array.tobytes()).decode(), "shape": shape}
