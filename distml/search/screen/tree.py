"""A k-d tree, which takes the screen's place for a few columns.

It works on the rows themselves. Its bounds add the same terms in the same order as
`squared_distance` does below eight columns, so rounding cannot lift one above a distance.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from distml.core.grouping import group_by
from distml.kernels.jit import finite_kernel, inner_kernel, intrinsic, kernel
from distml.kernels.simd import I64, Emitter, emitting

MOST_COLUMNS = 5
LEAF_ROWS = 32

# A node's children are `child` and the node after it. A leaf has child 0.
# The rows of a node that `is_point` are all equal, and lie in their own order.
_NODE = np.dtype(
    [
        ("cut", "f8"),
        ("start", "u4"),
        ("stop", "u4"),
        ("child", "u4"),
        ("axis", "u2"),
        ("is_point", "?"),
    ],
    align=True,
)


class Tree(NamedTuple):
    """A block's rows in order of leaf. `columns[:, p]` is row `first_row + order[p]`."""

    first_row: int
    order: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    columns: np.ndarray
    nodes: np.ndarray
    boxes: np.ndarray
    depth: int


class Traversal(NamedTuple):
    """One query's way through a tree: a stack of the nodes that it has still to see."""

    point: np.ndarray
    nodes: np.ndarray
    bounds: np.ndarray
    distances: np.ndarray

    @classmethod
    def of(cls, tree: Tree) -> "Traversal":
        size = tree.depth + 2
        return cls(
            np.empty(len(tree.columns)),
            np.empty(size, np.uint32),
            np.empty(size),
            np.empty(LEAF_ROWS),
        )


def make_tree(rows: np.ndarray, labels: np.ndarray, groups: np.ndarray, first_row: int) -> Tree:
    """Halve boxes across their longest side, until each holds a leaf's rows."""
    order = np.arange(len(rows), dtype=np.int32)
    columns = np.zeros((rows.shape[1], len(rows) + LEAF_ROWS), rows.dtype)  # leaves are read whole
    columns[:, : len(rows)] = rows.T
    nodes = np.empty(2 * len(rows), _NODE)
    boxes = np.empty((len(nodes), 2, rows.shape[1]), rows.dtype)
    count, depth = _grow(columns, order, nodes, boxes)
    nodes, boxes = nodes[:count].copy(), boxes[:count].copy()
    sides = labels[order].astype(np.int32), groups[order].astype(np.int32)
    return Tree(first_row, order, *sides, columns, nodes, boxes, depth)


def order_by_leaf(tree: Tree, points: np.ndarray) -> np.ndarray:
    """Order points by their leaves, so that each finds in the cache what the last one read."""
    starts, step = np.empty(len(points), np.int32), max(1, len(tree.order) // max(len(points), 1))
    _descend(tree.nodes, points, 8 * step, starts)
    return group_by(starts // step, len(tree.order) // step + 1)[1].astype(np.int64)


@kernel
def _descend(nodes: np.ndarray, points: np.ndarray, n_rows: int, starts: np.ndarray) -> None:
    """Find where the first node on each point's way starts that has at most so many rows."""
    for query in range(len(points)):
        node = 0
        while nodes[node].child and nodes[node].stop - nodes[node].start > n_rows:
            node = np.int64(nodes[node].child) + (points[query, nodes[node].axis] > nodes[node].cut)
        starts[query] = nodes[node].start


@inner_kernel
def start_at_root(traversal: Traversal, points: np.ndarray, query: int) -> int:
    """Put a query at the root, and return the height of its stack."""
    for axis in range(len(traversal.point)):
        traversal.point[axis] = points[query, axis]
    traversal.nodes[0], traversal.bounds[0] = 0, 0.0
    return 1


@inner_kernel
def next_leaf(
    tree: Tree, traversal: Traversal, height: int, squared_radius: float, last_row: int
) -> tuple[int, Any, int]:
    """Go on to a leaf within the radius, near sides first, and set the traversal's `distances`.

    Of many equal rows that are exactly at the radius, those after `last_row` may be left out.
    Returns the stack's height, the leaf's first position and a bit mask of its rows within the
    radius, which is 0 only at the end.
    """
    nodes = tree.nodes
    while height:
        height -= 1
        node = np.int64(traversal.nodes[height])
        if traversal.bounds[height] > squared_radius:
            continue
        bound = _to_box(tree, node, traversal.point)
        if bound > squared_radius or (bound == squared_radius and _is_after(tree, node, last_row)):
            continue
        while nodes[node].child:
            gap = traversal.point[nodes[node].axis] - nodes[node].cut
            child, is_high = np.int64(nodes[node].child), (gap > 0) > nodes[node].is_point
            traversal.nodes[height], traversal.bounds[height] = child + 1 - is_high, gap * gap
            height += gap * gap <= squared_radius
            node = child + is_high
        start, stop = np.int64(nodes[node].start), np.int64(nodes[node].stop)
        mask = _leaf_distances(
            tree.columns, start, traversal.point, squared_radius, traversal.distances
        )
        if mask := mask & (1 << stop - start) - 1:
            return height, start, mask
    return 0, 0, 0


@intrinsic
def _leaf_distances(_: Any, columns: Any, start: Any, point: Any, limit: Any, out: Any) -> Any:
    """Write a point's squared distances to a leaf's rows, and mask those within `limit`."""

    def emit(e: Emitter, columns: Any, start: Any, point: Any, limit: Any, out: Any) -> Any:
        sums = e.zeros(ir.DoubleType(), LEAF_ROWS)
        with e.loop(I64(0), e.size(columns, 0)) as axis:
            rows = e.load(columns, (axis, start), LEAF_ROWS, ir.DoubleType())
            gap = e.op.fsub(rows, e.spread(e.item(point, [axis]), LEAF_ROWS))
            e.add_to(sums, e.op.fmul(gap, gap))
        e.store(out, [0], e.op.load(sums))
        return e.bits(e.op.fcmp_ordered("<=", e.op.load(sums), e.spread(limit, LEAF_ROWS)))

    return types.int64(columns, types.int64, point, types.float64, out), emitting(emit)


@inner_kernel
def _to_box(tree: Tree, node: int, point: np.ndarray) -> float:
    total = 0.0
    for axis, value in enumerate(point):
        nearest = min(max(value, tree.boxes[node, 0, axis]), tree.boxes[node, 1, axis])
        total += (value - nearest) ** 2
    return total


@inner_kernel
def _is_after(tree: Tree, node: int, row: int) -> bool:
    return tree.nodes[node].is_point and tree.first_row + tree.order[tree.nodes[node].start] > row


@kernel
def _grow(
    columns: np.ndarray, order: np.ndarray, nodes: np.ndarray, boxes: np.ndarray
) -> tuple[int, int]:
    """Fill in the nodes depth first, and return their count and the depth."""
    places, values, indices = np.empty_like(order), np.empty_like(columns[0]), np.empty_like(order)
    nodes[0].start, nodes[0].stop = 0, len(order)
    pending, count, deepest = [(0, 0, False)], 1, 0
    while pending:
        index, depth, is_sorted = pending.pop()
        node, deepest = nodes[index], max(deepest, depth)
        start, stop, node.child = np.int64(node.start), np.int64(node.stop), 0
        node.axis, node.cut = _enclose(columns, start, stop, boxes[index])
        node.is_point = node.cut == boxes[index, 1, node.axis]
        if node.is_point and not is_sorted:
            order[start:stop].sort()
        if stop - start <= LEAF_ROWS:
            continue
        middle = (start + stop) // 2
        if not node.is_point:
            middle = start + _sides(columns[node.axis, start:stop], node.cut, places)
            for axis in range(len(columns)):
                _rearrange(columns[axis, start:stop], places, values)
            _rearrange(order[start:stop], places, indices)
        node.child = count
        for first, last in ((start, middle), (middle, stop)):
            nodes[count].start, nodes[count].stop = first, last
            pending.append((count, depth + 1, node.is_point))
            count += 1
    return count, deepest


@inner_kernel
def _enclose(columns: np.ndarray, start: int, stop: int, box: np.ndarray) -> tuple[int, float]:
    """Set the box of some rows, and return its longest axis and a cut that parts them there."""
    longest = 0
    for axis in range(len(columns)):
        box[0, axis], box[1, axis] = _value_range(columns[axis, start:stop])
        if box[1, axis] - box[0, axis] > box[1, longest] - box[0, longest]:
            longest = axis
    low, high = np.float64(box[0, longest]), np.float64(box[1, longest])
    return longest, (low + high) / 2 if (low + high) / 2 < high else low


@finite_kernel
def _value_range(values: np.ndarray) -> tuple[float, float]:
    low = high = values[0]
    for index in range(len(values)):
        low, high = min(low, values[index]), max(high, values[index])
    return low, high


@inner_kernel
def _sides(values: np.ndarray, cut: float, places: np.ndarray) -> int:
    """List the values up to the cut and then the rest, with no branch, and count the first."""
    low, high = 0, len(values) - 1
    for index in range(len(values)):
        places[np.uint64(low)] = places[np.uint64(high)] = index
        low, high = low + (values[index] <= cut), high - (values[index] > cut)
    return low


@inner_kernel
def _rearrange(values: np.ndarray, places: np.ndarray, spare: np.ndarray) -> None:
    for index in range(len(values)):
        spare[index] = values[np.uint32(places[index])]
    for index in range(len(values)):
        values[index] = spare[index]
