-- Reads the first members of a queue.
-- KEYS: meta, queue
-- ARGV: token, the latest time, the most members, the bytes after which to stop
-- Reply: the members
local limit, budget, members = tonumber(ARGV[3]), tonumber(ARGV[4]), {}

-- Members may be large or tiny, so pages start small and double.
local page = 1
while budget > 0 and #members < limit do
  page = math.min(page, limit - #members)
  local more = call('ZRANGEBYSCORE', KEYS[2], '-inf', ARGV[2], 'LIMIT', #members, page)
  for i = 1, #more do
    if budget > 0 then members[#members + 1], budget = more[i], budget - #more[i] end
  end
  if #more < page then break end
  page = page * 2
end
return members
