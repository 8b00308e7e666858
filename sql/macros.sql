-- The SQL face of search. {search} and {pack} are Python functions, named anew for each connection.
--
-- The caller's own view of cbir_state goes with every call, so a search never answers from other data than
-- its statement sees. `among` has an overload to itself: list() over no rows is NULL, which must find nothing.
-- It is packed into a bitmap in a subquery, or DuckDB would copy the list for each row of a LATERAL join.
CREATE OR REPLACE TEMP MACRO {macro}
(query, {defaults}) AS TABLE (
    SELECT unnest({search}(current_query_id(), cbir_state.version, query, NULL, {options}), recursive := true)
    FROM {namespace}.cbir_state
),
(query, among BIGINT[], {defaults}) AS TABLE (
    SELECT unnest(
        {search}(current_query_id(), cbir_state.version, query, (SELECT {pack}(among)), {options}),
        recursive := true
    )
    FROM {namespace}.cbir_state
);
