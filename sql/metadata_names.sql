-- The files that each key could name: those whose path ends in it, whatever the letter case and extension.
WITH keys AS MATERIALIZED (
    SELECT cbir_row, given,
           regexp_replace(replace(nfc_normalize(given), '\', '/'), '^(\.*/)+', '') AS name,
           regexp_replace(name, '{extension}', '') AS stem,
           len(string_split(stem, '/')) AS depth
    FROM ({keys})
    WHERE given IS NOT NULL
),
files AS (
    SELECT path, content_hash,
           replace(nfc_normalize(path), '\', '/') AS name,
           regexp_replace(name, '{extension}', '') AS stem
    FROM (SELECT path, content_hash FROM cbir_paths UNION SELECT path, content_hash FROM cbir_items)
),
-- Joining on whole endings keeps this linear when every folder has its own 1.jpg.
endings AS (
    SELECT files.*, string_split(lower(stem), '/')[-depth:] AS ending
    FROM files, (SELECT DISTINCT depth FROM keys)
)
SELECT cbir_row, given, path, content_hash,
       2 * (NOT ends_with(lower(e.name), lower(k.name)))::INTEGER
         + (NOT ends_with(e.stem, k.stem))::INTEGER AS looseness
FROM keys k JOIN endings e ON e.ending = string_split(lower(k.stem), '/')
