-- Reads the elements of a list.
-- KEYS: meta, the list
-- ARGV: token, how many to skip, the bytes after which to stop
-- Reply: the elements
local skip, budget, elements, page = tonumber(ARGV[2]), tonumber(ARGV[3]), {}, 2
while budget > 0 do
  local first = skip + #elements
  local more = call('LRANGE', KEYS[2], first, first + page - 1)
  for i = 1, #more do
    if budget > 0 then elements[#elements + 1], budget = more[i], budget - #more[i] end
  end
  if #more < page then break end
  page = page * 2
end
return elements
