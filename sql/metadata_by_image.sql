-- The images that each row names. All the frames and tiles of a file share its row.
WITH named AS MATERIALIZED ({fits}),
-- Few rows name several files, and few files have several rows. Only those need comparing.
marked AS MATERIALIZED (
    SELECT *, cbir_row IN (SELECT cbir_row FROM named GROUP BY ALL HAVING count(*) > 1)
           OR hash(path) IN (SELECT hash(path) FROM named GROUP BY ALL HAVING count(*) > 1) AS rivalled
    FROM named
),
closest_files AS (
    FROM marked WHERE rivalled QUALIFY looseness = min(looseness) OVER (PARTITION BY cbir_row)
),
closest AS (
    FROM closest_files QUALIFY looseness = min(looseness) OVER (PARTITION BY path)
),
judged AS (
    SELECT cbir_row, path, content_hash,
           min(content_hash) OVER w <> max(content_hash) OVER w AND min(path) OVER w <> max(path) OVER w AS ambiguous
    FROM closest WINDOW w AS (PARTITION BY cbir_row)
    UNION ALL SELECT cbir_row, path, content_hash, false FROM marked WHERE NOT rivalled
),
-- A namesake that arrives later does not take a row away from its image.
settled AS (
    SELECT cbir_row, cbir_id FROM cbir_metadata_links WHERE source = {source} AND clash IS NULL
)
SELECT j.cbir_row, i.cbir_id, j.path,
       CASE WHEN ambiguous AND s.cbir_row IS NULL THEN 'several images' END AS clash
FROM judged j
JOIN cbir_items i USING (content_hash)
LEFT JOIN settled s ON s.cbir_row = j.cbir_row AND s.cbir_id = i.cbir_id
