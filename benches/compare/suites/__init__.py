"""Each suite has `PARTS`: functions that yield the cells and derived figures of a layout."""
