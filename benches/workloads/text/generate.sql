-- A help desk's tickets: long quoted text with commas, quotes, line ends and accents. About 150 MB at scale 1.
create macro pick(choices, seed) as choices[(hash(seed) % len(choices))::int + 1];
create macro sentence(seed) as pick(['The parcel', 'My invoice', 'Your courier', 'La livraison', 'Die Rückgabe', 'The app'], seed)
  || pick([' arrived late', ' was "lost"', ' shows error E' || hash(seed, 1) % 500, ' costs too much', ' never came'], hash(seed, 2))
  || pick([', and nobody answers. ', ', so I want a REFUND. ', '; très déçu.' || chr(10), ', for the third time. ',
    ', though it is fine now. ', '. Please call me back, ' || left(md5(seed::text), 8) || '. '], hash(seed, 3));

copy (
  select i as user_id, pick(['Müller', 'O''Neil', 'García', 'Smith', '山田'], i) || ', ' || left(md5(i::text), 6) as name,
    pick(['user', 'User', 'USER'], i + 1) || i || '@' || pick(['Mail', 'mail'], i + 2) || hash(i, 1) % 40 || '.example' as email,
    pick(['São Paulo', 'Zürich', 'Leeds', 'Kraków', 'New York, NY', 'Lyon'], i + 3) as city
  from range((100000 * $scale)::bigint) t(i)
) to '$data/users.csv';

copy (
  select i as ticket_id,
    'user' || (hash(i, 1) % (100000 * $scale)::bigint)::bigint as sender_name,
    pick(['billing', 'delivery', 'returns', 'account', 'other'], i) as topic,
    date '2023-01-01' + (hash(i, 2) % 730)::int as opened,
    trim(sentence(i * 16), ' ' || chr(10)) as subject,
    array_to_string(list_transform(range((hash(i, 3) % 8)::int + 1), lambda n: sentence(i * 16 + n + 1)), '') || 'Thanks' as body
  from range((500000 * $scale)::bigint) t(i)
) to '$data/tickets.csv';
