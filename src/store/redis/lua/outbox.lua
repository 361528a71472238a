-- Reads outbox elements.
-- KEYS: meta, outbox
-- ARGV: token, how many of all elements ever pushed to skip, the bytes after which to stop
-- Reply: how many elements came before these, and the elements; or the error BADTOKEN
local meta = call('HMGET', KEYS[1], TOKEN, 'trimmed')
if meta[1] ~= ARGV[1] then return redis.error_reply('BADTOKEN token') end
local trimmed, budget, elements = tonumber(meta[2] or '0'), tonumber(ARGV[3]), {}
local before = math.max(trimmed, tonumber(ARGV[2]))

local page = 2
while budget > 0 do
  local first = before - trimmed + #elements
  local more = call('LRANGE', KEYS[2], first, first + page - 1)
  for i = 1, #more do
    if budget > 0 then elements[#elements + 1], budget = more[i], budget - #more[i] end
  end
  if #more < page then break end
  page = page * 2
end

-- WAIT covers only a connection's own writes; this one follows those that made the elements.
if elements[1] then call('HSET', KEYS[1], TOKEN, ARGV[1]) end
return { before, elements }
