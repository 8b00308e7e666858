-- The rows whose images are all going. A namesake does not keep a row that belongs to another image,
-- and does not inherit one that could be about either.
SELECT cbir_row
FROM (SELECT *, cbir_id IN (FROM {gone}) AS going FROM cbir_metadata_links WHERE source = {source})
GROUP BY cbir_row
HAVING coalesce(bool_and(going) FILTER (clash IS NULL), bool_or(going) FILTER (clash = 'several images'), bool_and(going))
