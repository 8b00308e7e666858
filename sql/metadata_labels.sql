-- Each image's labels, from the text of its cells. Labels that differ only by letter case or spaces are one class.
WITH cells(cbir_id, cell, several) AS ({cells}),
parts AS (
    SELECT cell, several, images,
           unnest(CASE WHEN NOT several THEN [cell]
                       WHEN cell LIKE '[%]' AND try_cast(cell AS VARCHAR[]) NOTNULL THEN try_cast(cell AS VARCHAR[])
                       ELSE regexp_split_to_array(cell, '[|;\r\n]') END) AS part
    FROM (SELECT cell, several, count(*) AS images FROM cells GROUP BY ALL)
),
pieces AS (
    SELECT *, trim(regexp_replace(nfc_normalize(piece), '[\s\pZ]+', ' ', 'g')) AS spelling,
           replace(lower(spelling), ' ', '') AS class
    FROM (
        SELECT *, false AS cut, part AS piece FROM parts
        UNION ALL
        SELECT *, true, unnest(string_split(part, ',')) FROM parts WHERE several AND contains(part, ',')
    )
    WHERE class NOT IN ('', 'na', 'n/a', '#n/a', 'nan', 'null')
),
-- A comma parts labels only if each of them also stands alone: 'Nevus, dysplastic' is one diagnosis.
lists AS (
    SELECT part FROM (SELECT part, class IN (SELECT class FROM pieces WHERE NOT cut) AS alone FROM pieces WHERE cut)
    GROUP BY part HAVING bool_and(alone)
),
chosen AS (FROM pieces WHERE cut = (several AND part IN (FROM lists))),
-- A class keeps the spelling that it is known by. A new one takes its commonest.
classes AS (
    SELECT class, first(spelling ORDER BY known DESC, images DESC, spelling) AS label
    FROM (
        SELECT class, spelling, sum(images) AS images,
               spelling IN (SELECT label FROM cbir_labels UNION SELECT label FROM cbir_trained_on) AS known
        FROM chosen GROUP BY class, spelling
    )
    GROUP BY class
)
SELECT cbir_id, label
FROM cells JOIN (SELECT DISTINCT cell, several, label FROM chosen JOIN classes USING (class)) USING (cell, several)
GROUP BY ALL ORDER BY ALL
