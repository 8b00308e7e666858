-- LAESA pruning: the blocks of a metric's pivot table that can hold an image within the radius.
--
-- An image's distances to the pivots give it a point, and two points are never further apart than their
-- images are. A block is a run of images whose points lie within `reach` of its `centre`. By the triangle
-- inequality none of them is nearer to the query than the centre's distance less that reach, so a block
-- whose lower bound passes the radius is dropped whole, and none of its images is read.
--
-- $1 is the query's point. $2 is the radius: the k-th distance among the images round that point, which the
-- true k-th distance cannot exceed. So one pass proves the result. Both come as text, since DuckDB plans a
-- prepared statement again for a value of another type than it expected.
SELECT block FROM cbir_blocks
WHERE array_distance(centre, $1::VARCHAR::FLOAT[{axes}]) - reach <= $2::VARCHAR::DOUBLE
