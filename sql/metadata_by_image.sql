-- The images that each row names. All the frames and tiles of a file share its row.
WITH closest_files AS (
    FROM ({fits}) QUALIFY looseness = min(looseness) OVER (PARTITION BY cbir_row)
),
closest AS MATERIALIZED (
    SELECT cbir_row, path, content_hash FROM closest_files
    QUALIFY looseness = min(looseness) OVER (PARTITION BY path)
),
ambiguous AS (
    SELECT cbir_row FROM closest GROUP BY cbir_row
    HAVING min(content_hash) <> max(content_hash) AND min(path) <> max(path)
),
-- A namesake that arrives later does not take a row away from its image.
settled AS (
    SELECT cbir_row, cbir_id FROM cbir_metadata_links WHERE source = {source} AND clash IS NULL
)
SELECT c.cbir_row, i.cbir_id, c.path,
       CASE WHEN a.cbir_row IS NOT NULL AND s.cbir_row IS NULL THEN 'several images' END AS clash
FROM closest c
JOIN cbir_items i USING (content_hash)
LEFT JOIN ambiguous a ON a.cbir_row = c.cbir_row
LEFT JOIN settled s ON s.cbir_row = c.cbir_row AND s.cbir_id = i.cbir_id
