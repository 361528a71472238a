-- Adds entries to keys. An entry is a 4-byte length and that many bytes; entries that do not fit
-- in the key's value go to the spill set, and an empty entry at the value's start says so.
-- KEYS: meta, keys, spill, queue
-- ARGV: token, the largest value, the time at which the entries expire (or ''), then each field and
--   its new entries
-- Reply: each field's value before, with a length that no entry has between them; or the error BADTOKEN
if token_changed() then return redis.error_reply('BADTOKEN token') end
local SPILLED, SUBSCRIBER, length = '\0\0\0\0', string.byte('S'), struct.unpack
local largest, expires, fields = tonumber(ARGV[2]), tonumber(ARGV[3]), {}
for i = 1, (#ARGV - 3) / 2 do fields[i] = ARGV[2 * i + 2] end

-- One entry that follows a lone subscriber goes when that does, and needs no listing.
local function follows_subscriber(old, new)
  if #old < 5 then return false end
  local size, kind = length('>I4B', old)
  return kind == SUBSCRIBER and size + 4 == #old and length('>I4', new) + 4 == #new
end

-- Each field's whole value takes the place of its new entries in ARGV.
local olds, spill, list = get(KEYS[2], fields, 1, #fields), {}, {}
for i = 1, #fields do
  local old, new = olds[i] or '', ARGV[2 * i + 3]
  local fits = #old + #new <= largest
  if not fits then
    local at, spills = 1, #spill
    while at <= #new do
      local stop = at + 3 + length('>I4', new, at)
      spill[spills + 1], spill[spills + 2] = '0', fields[i] .. string.sub(new, at + 4, stop)
      at, spills = stop + 1, spills + 2
    end
    ARGV[2 * i + 3] = string.sub(old, 1, 4) == SPILLED and old or SPILLED .. old
  elseif old ~= '' then
    ARGV[2 * i + 3] = old .. new
  end
  if expires and not (fits and follows_subscriber(old, new)) then list[#list + 1] = fields[i] end
  olds[i] = old
end

each('HSET', KEYS[2], ARGV, 4, #ARGV)
each('ZADD', KEYS[3], spill, 1, #spill)
enqueue_fields(KEYS[4], expires, list)
return table.concat(olds, '\255\255\255\255')
