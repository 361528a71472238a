-- Adds entries to keys. An entry is a 4-byte length and that many bytes; entries that do not fit
-- in the key's value go to the spill set, and an empty entry at the value's start says so.
-- KEYS: meta, keys, spill, queue
-- ARGV: token, the largest value, the time at which the entries expire (or ''), then each field and
--   its new entries
-- Reply: each field's value before, with a length that no entry has between them; or the error BADTOKEN
if token_changed() then return redis.error_reply('BADTOKEN token') end
local SPILLED, SUBSCRIBER, byte = '\0\0\0\0', string.byte('S'), string.byte
local largest, expires, fields = tonumber(ARGV[2]), tonumber(ARGV[3]), {}
for i = 1, (#ARGV - 3) / 2 do fields[i] = ARGV[2 * i + 2] end

-- One entry that follows a lone subscriber goes when that does, and needs no listing. Both fit in a
-- value, so two bytes have each length, and reading those costs far less than struct.unpack.
local function follows_subscriber(old, new)
  local high, low, kind = byte(old, 3, 5)
  if kind ~= SUBSCRIBER or high * 256 + low + 4 ~= #old then return false end
  high, low = byte(new, 3, 4)
  return high * 256 + low + 4 == #new
end

-- Each field's whole value takes the place of its new entries in ARGV.
local olds, spill, list = get(KEYS[2], fields, 1, #fields), {}, {}
for i = 1, #fields do
  local old, new, is_listed = olds[i] or '', ARGV[2 * i + 3], expires
  if #old + #new > largest then
    local at, spills = 1, #spill
    while at <= #new do
      local stop = at + 3 + struct.unpack('>I4', new, at)
      spill[spills + 1], spill[spills + 2] = '0', fields[i] .. string.sub(new, at + 4, stop)
      at, spills = stop + 1, spills + 2
    end
    ARGV[2 * i + 3] = string.sub(old, 1, 4) == SPILLED and old or SPILLED .. old
  elseif old ~= '' then
    ARGV[2 * i + 3], is_listed = old .. new, expires and not follows_subscriber(old, new)
  end
  if is_listed then list[#list + 1] = fields[i] end
  olds[i] = old
end

each('HSET', KEYS[2], ARGV, 4, #ARGV)
each('ZADD', KEYS[3], spill, 1, #spill)
enqueue_fields(KEYS[4], expires, list)
return table.concat(olds, '\255\255\255\255')
