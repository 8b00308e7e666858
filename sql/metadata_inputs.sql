-- A number that changes with anything that the metadata is matched to.
SELECT hash(
    (SELECT next_id FROM cbir_state),
    (SELECT sum(hash(cbir_id || ' ' || path)) FROM cbir_items),
    (SELECT sum(hash(content_hash || path)) FROM cbir_paths),
    (SELECT sum(hash(content_hash || name || ' ' || value)) FROM cbir_tags),
    (SELECT sum(hash(cbir_id || ' ' || label)) FROM cbir_annotations)
)
