-- Every texture value by name. Plain SQL, so that any client can read it.

-- `position` counts from 0, in the order of cbirdb/features/texture_names.py.
CREATE OR REPLACE VIEW cbir_texture_names AS
SELECT
    concat(region, '_', space, '_', channels, '_d', distance, '_l', levels, '_', statistic) AS name, *
FROM (
    SELECT
        n::INTEGER AS "position",
        ['lesion', 'skin', 'difference', 'ratio'][n // 3888 + 1] AS region,
        ['rgb', 'hsv', 'lab'][n // 1296 % 3 + 1] AS space,
        ['11', '22', '33', '12', '13', '23'][n // 216 % 6 + 1] AS channels,
        [5, 10, 15, 20, 25, 30][n // 36 % 6 + 1] AS distance,
        [64, 128, 256][n // 12 % 3 + 1] AS levels,
        [
            'energy', 'contrast', 'correlation', 'entropy', 'homogeneity', 'inverse_difference_moment',
            'cluster_shade', 'cluster_prominence', 'max_probability', 'autocorrelation', 'dissimilarity',
            'variance'
        ][n % 12 + 1] AS statistic
    FROM range(15552) AS numbers(n)
);

CREATE OR REPLACE VIEW cbir_texture AS
SELECT
    cbir_id,
    name,
    CASE region
        WHEN 'lesion' THEN lesion
        WHEN 'skin' THEN skin
        WHEN 'difference' THEN lesion - skin
        ELSE CASE WHEN abs(skin) >= pow(2, -20) THEN lesion / skin ELSE 1 END
    END AS value
FROM (
    SELECT cbir_id, name, region, vector["position" % 3888 + 1] AS lesion, vector["position" % 3888 + 3889] AS skin
    FROM cbir_feature_texture, cbir_texture_names
);
