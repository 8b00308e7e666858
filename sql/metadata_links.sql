-- An image takes its values from one row of a table. Rows that differ only in their key count as one.
WITH fits AS MATERIALIZED ({fits}),
contested AS (
    SELECT cbir_id FROM fits WHERE clash IS NULL GROUP BY cbir_id HAVING min(cbir_row) <> max(cbir_row)
),
verdicts AS (
    SELECT cbir_id,
           CASE WHEN count(DISTINCT content) = 1 THEN NULL
                WHEN count(DISTINCT path) = count(DISTINCT cbir_row) THEN 'copies'
                ELSE 'several rows' END AS clash
    FROM fits
    SEMI JOIN contested USING (cbir_id)
    JOIN (SELECT cbir_row, row({values}) AS content FROM {table}) USING (cbir_row)
    WHERE fits.clash IS NULL
    GROUP BY cbir_id
)
SELECT DISTINCT cbir_row, cbir_id, coalesce(fits.clash, verdicts.clash) AS clash
FROM fits LEFT JOIN verdicts USING (cbir_id)
