#!lua flags=allow-oom
-- Comes before every script. KEYS[1] is always the shard's meta hash, and ARGV[1] the token that
-- the caller expects there. Scripts run when Redis is full, or nothing could drain it.
local call, ARGV = redis.call, ARGV

-- The field of the meta hash that holds the token. Its name is part of the stored format.
local TOKEN = 'stamp'

local function token_changed()
  return call('HGET', KEYS[1], TOKEN) ~= ARGV[1]
end

-- unpack fails near 8,000 values. Even, so that pairs stay together.
local CHUNK = 2000

-- Runs a variadic command on list[first..last].
local function each(command, key, list, first, last)
  for i = first, last, CHUNK do
    call(command, key, unpack(list, i, math.min(i + CHUNK - 1, last)))
  end
end

-- The values of list[first..last], false where absent.
local function get(key, list, first, last)
  if last < first then return {} end
  local values = call('HMGET', key, unpack(list, first, math.min(first + CHUNK - 1, last)))
  for i = first + CHUNK, last, CHUNK do
    local more = call('HMGET', key, unpack(list, i, math.min(i + CHUNK - 1, last)))
    for j = 1, #more do values[i - first + j] = more[j] end
  end
  return values
end

