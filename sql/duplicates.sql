-- A row for each file of each group of copies. The groups that disagree come first, labels before cases.
WITH labels AS (
    SELECT cbir_id, string_agg(label, '|' ORDER BY label) AS label FROM cbir_labels GROUP BY cbir_id
),
files AS (
    SELECT component, cbir_id, content_hash, coalesce(p.path, i.path) AS path,
           CASE WHEN count(*) OVER (PARTITION BY cbir_id) > 1 THEN 1 ELSE likeness END AS likeness,
           coalesce(r.label, l.label) AS label,
           coalesce(r.cbir_case, c.cbir_case) AS cbir_case,
           r.path IS NOT NULL AS clashes
    FROM {groups}
    JOIN cbir_items i USING (cbir_id)
    LEFT JOIN cbir_paths p USING (content_hash)
    LEFT JOIN labels l USING (cbir_id)
    LEFT JOIN cbir_cases c USING (cbir_id)
    LEFT JOIN {records} r ON r.path = p.path
    -- The tiles or frames of identical files are told once.
    QUALIFY {groups}.likeness IS NOT NULL OR cbir_id = min(cbir_id) OVER (PARTITION BY content_hash)
),
verdicts AS (
    SELECT component, min(cbir_id) AS first_id,
           count(DISTINCT list_sort(string_split(label, '|'))) > 1 AS by_label,
           count(DISTINCT cbir_case) > 1 AS by_case,
           bool_or(clashes) AS by_record
    FROM files
    GROUP BY component
    HAVING count(DISTINCT path) > 1  -- the frames of one file are no copies
)
SELECT dense_rank() OVER (ORDER BY by_label DESC, by_case DESC, by_record DESC, first_id) AS copy_group,
       CASE WHEN by_label AND by_case THEN 'labels and cases'
            WHEN by_label THEN 'labels'
            WHEN by_case THEN 'cases'
            WHEN by_record THEN 'records' END AS disagree,
       cbir_id, likeness, label, cbir_case, path
FROM files JOIN verdicts USING (component)
ORDER BY copy_group, cbir_id, path
