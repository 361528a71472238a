-- Adds entries to keys. An entry is a 4-byte length and that many bytes; entries that do not fit
-- in the key's value go to the spill set, and an empty entry at the value's start says so.
-- KEYS: meta, keys, spill, queue
-- ARGV: token, the largest value, the time at which the entries expire (or ''), the fields, and for
--   each of them its new entries
-- Reply: each field's value before, packed; or the error BADTOKEN
if token_changed() then return redis.error_reply('BADTOKEN token') end
local SPILLED, SUBSCRIBER, length = '\0\0\0\0', string.byte('S'), struct.unpack
local largest, expires, count = tonumber(ARGV[2]), tonumber(ARGV[3]), (#ARGV - 3) / 2

-- The 4 bytes that come before a packed entry of each length.
local prefix = setmetatable({}, { __index = function(known, size)
  known[size] = struct.pack('>I4', size)
  return known[size]
end })

-- One entry that follows a lone subscriber goes when that does, and needs no listing.
local function follows_subscriber(old, new)
  if #old < 5 then return false end
  local size, kind = length('>I4B', old)
  return kind == SUBSCRIBER and size + 4 == #old and length('>I4', new) + 4 == #new
end

local olds = get(KEYS[2], ARGV, 4, 3 + count)
local set, sets, spill, spills, reply, list, listed = {}, 0, {}, 0, {}, {}, 0
for i = 1, count do
  local field, old, new = ARGV[3 + i], olds[i] or '', ARGV[3 + count + i]
  local fits = #old + #new <= largest
  reply[2 * i - 1] = prefix[#old]
  reply[2 * i] = old
  if fits then
    set[sets + 1] = field
    set[sets + 2], sets = old .. new, sets + 2
  else
    local at = 1
    while at <= #new do
      local stop = at + 3 + length('>I4', new, at)
      spill[spills + 1], spill[spills + 2], spills = '0', field .. string.sub(new, at + 4, stop), spills + 2
      at = stop + 1
    end
    if string.sub(old, 1, 4) ~= SPILLED then
      set[sets + 1], set[sets + 2], sets = field, SPILLED .. old, sets + 2
    end
  end
  if expires and not (fits and follows_subscriber(old, new)) then
    list[listed + 1], listed = field, listed + 1
  end
end

each('HSET', KEYS[2], set, 1, sets)
each('ZADD', KEYS[3], spill, 1, spills)
enqueue_fields(KEYS[4], expires, list)
return table.concat(reply)
