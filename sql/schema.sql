-- The fixed tables of a collection. ARCHITECTURE.md describes them, and the ones made per feature and term.
-- There are no key constraints: DuckDB holds their indexes in memory, and cbirdb is the only writer.

CREATE TABLE cbir_state (
    format_version INTEGER NOT NULL,
    collection_id  UUID NOT NULL,
    version        BIGINT NOT NULL,  -- random, and new with every write
    next_id        BIGINT NOT NULL
);

CREATE TABLE cbir_settings (name VARCHAR NOT NULL, value VARCHAR NOT NULL);  -- the value is JSON

-- An image is a content hash, a frame and, on a slide, a rectangle in level-0 pixels.
CREATE TABLE cbir_items (
    cbir_id      BIGINT NOT NULL,
    content_hash VARCHAR NOT NULL,
    frame        INTEGER NOT NULL DEFAULT 0,
    tile_x       BIGINT,
    tile_y       BIGINT,
    tile_width   INTEGER,
    tile_height  INTEGER,
    path         VARCHAR NOT NULL  -- the one of its paths that results show
);

-- Every place where some content was found. Size and time let ingest pass a file without reading it.
CREATE TABLE cbir_paths (
    path         VARCHAR NOT NULL,
    content_hash VARCHAR NOT NULL,
    size         BIGINT NOT NULL,
    modified_ns  BIGINT NOT NULL  -- -1 while some of the file's tiles are still to come
);

CREATE TABLE cbir_errors (path VARCHAR NOT NULL, cause VARCHAR NOT NULL);
CREATE TABLE cbir_thumbnails (cbir_id BIGINT NOT NULL, jpeg BLOB NOT NULL);

-- Files whose images were removed, so that ingest does not bring them back.
CREATE TABLE cbir_removed (content_hash VARCHAR NOT NULL);

-- A slide's size in level-0 pixels, and a small JPEG of all of it.
CREATE TABLE cbir_slides (
    content_hash VARCHAR NOT NULL,
    width        BIGINT NOT NULL,
    height       BIGINT NOT NULL,
    origin_x     BIGINT NOT NULL DEFAULT 0,  -- the corner of the scanned part, from which QuPath counts
    origin_y     BIGINT NOT NULL DEFAULT 0,
    overview     BLOB NOT NULL
);
CREATE TABLE cbir_annotations (cbir_id BIGINT NOT NULL, label VARCHAR NOT NULL);  -- of tiles, from GeoJSON
CREATE TABLE cbir_tags (content_hash VARCHAR NOT NULL, name VARCHAR NOT NULL, value VARCHAR NOT NULL);  -- DICOM

-- file_hash is the SHA-256 of a supplied mask's file, and NULL for an automatic mask.
CREATE TABLE cbir_masks (cbir_id BIGINT NOT NULL, png BLOB NOT NULL, doubtful BOOLEAN NOT NULL, file_hash VARCHAR);

-- Filled from the metadata. An image has any number of labels and at most one case.
CREATE TABLE cbir_labels (cbir_id BIGINT NOT NULL, label VARCHAR NOT NULL);
CREATE TABLE cbir_cases (cbir_id BIGINT NOT NULL, cbir_case VARCHAR NOT NULL);

CREATE VIEW cbir_images AS
SELECT cbir_id, path, cbir_case FROM cbir_items LEFT JOIN cbir_cases USING (cbir_id);

CREATE VIEW cbir_tiles AS
SELECT cbir_id, path AS slide, tile_x AS x, tile_y AS y, tile_width AS width, tile_height AS height
FROM cbir_items WHERE tile_x IS NOT NULL;

-- Both are replaced by wider ones once there is metadata.
CREATE TABLE cbir_metadata_merged (cbir_id BIGINT);
CREATE VIEW cbir_metadata AS SELECT cbir_id FROM cbir_items;

-- A feature's vectors are in cbir_feature_<name>.
CREATE TABLE cbir_features (
    name        VARCHAR NOT NULL,
    kind        VARCHAR NOT NULL,  -- histogram, gaussian or vector
    size        INTEGER NOT NULL,
    fingerprint VARCHAR NOT NULL,
    settings    VARCHAR NOT NULL   -- JSON
);

-- The numbers of whatever was learned. Opening a database never runs code from it.
CREATE TABLE cbir_arrays (
    owner   VARCHAR NOT NULL,
    name    VARCHAR NOT NULL,
    shape   BIGINT[] NOT NULL,
    numbers DOUBLE[] NOT NULL
);

CREATE TABLE cbir_metrics (name VARCHAR NOT NULL, definition VARCHAR NOT NULL);  -- JSON: a tree of nodes

-- How a metric was trained, and on which labels.
CREATE TABLE cbir_trainings (
    metric      VARCHAR NOT NULL,
    training_id VARCHAR NOT NULL,
    recipe      VARCHAR NOT NULL,  -- JSON
    label       VARCHAR,           -- the column, unless it was the collection's own labels
    condition   VARCHAR,
    notes       VARCHAR NOT NULL   -- JSON
);
CREATE TABLE cbir_trained_on (training_id VARCHAR NOT NULL, cbir_id BIGINT NOT NULL, label VARCHAR NOT NULL);

-- Filled by `cbirdb neighbors`.
CREATE TABLE cbir_neighbors (
    metric      VARCHAR NOT NULL,
    cbir_id     BIGINT NOT NULL,
    rank        INTEGER NOT NULL,
    neighbor_id BIGINT NOT NULL,
    distance    DOUBLE NOT NULL
);

-- The distances from every image to a term's pivots are in cbir_term_<feature>_<distance>.
CREATE TABLE cbir_pivots (
    feature   VARCHAR NOT NULL,
    distance  VARCHAR NOT NULL,
    pivot_ids BIGINT[] NOT NULL,
    chosen_from BIGINT NOT NULL  -- how many images there were
);
