-- Each attached table is kept as given in cbir_metadata_<source>, with its rows numbered in cbir_row.
-- This one says which images a row fits. A link counts only where `clash` is NULL.
CREATE TABLE IF NOT EXISTS cbir_metadata_links (
    source   INTEGER NOT NULL,
    cbir_row BIGINT NOT NULL,
    cbir_id  BIGINT NOT NULL,
    clash    VARCHAR  -- 'several images', 'several rows' or 'copies'
);

-- Salted digests of what named the removed images and their patients.
CREATE TABLE IF NOT EXISTS cbir_metadata_withdrawn (
    digest VARCHAR NOT NULL,
    since  BIGINT NOT NULL  -- a row with this name is stored only for an image with at least this id
);
