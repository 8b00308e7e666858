-- The images that each row of imported vectors names. A closer fit wins, for the row and for the file.
WITH closest_files AS (
    FROM ({fits}) QUALIFY looseness = min(looseness) OVER (PARTITION BY cbir_row)
),
closest AS (
    FROM closest_files QUALIFY looseness = min(looseness) OVER (PARTITION BY path)
)
SELECT DISTINCT cbir_row, given, cbir_id FROM closest JOIN cbir_items USING (content_hash)
