"""Camera model, boxes, polygons and geodesy."""
