-- Removes the given entries from keys. An event that
-- followed a removed subscriber may be in no list: it goes too if it is old, and is listed if not.
-- KEYS: meta, keys, spill, held
-- ARGV: token, the latest time that is old, the number of fields, the fields, for each of them the
--   packed entries to remove
-- Reply: nothing; or the error BADTOKEN
if token_changed() then return redis.error_reply('BADTOKEN token') end
local SUBSCRIBER, TIMED = string.byte('SH', 1, 2)
local through, count, find = tonumber(ARGV[2]), tonumber(ARGV[3]), string.find
local list, latest = {}, 0

local function without(packed, gone)
  -- Nearly always there is one entry to remove, which came first and is there once.
  if length('>I4', gone) + 4 == #gone and find(packed, gone, 1, true) == 1
      and not find(packed, gone, #gone + 1, true) then
    return sub(packed, #gone + 1)
  end
  local goes, kept, at = {}, '', 1
  while at <= #gone do
    local stop = at + 3 + length('>I4', gone, at)
    goes[sub(gone, at, stop)], at = true, stop + 1
  end
  at = 1
  while at <= #packed do
    local stop = at + 3 + length('>I4', packed, at)
    local entry = sub(packed, at, stop)
    if not goes[entry] then kept = kept .. entry end
    at = stop + 1
  end
  return kept
end

local function keep(i, packed)
  local kept = without(packed, ARGV[3 + count + i])
  if string.byte(packed, 5) == SUBSCRIBER and string.byte(kept, 5) == TIMED then
    local size, _, time = length('>I4BI6', kept)
    if time <= through then return sub(kept, size + 5) end
    list[#list + 1], latest = ARGV[3 + i], math.max(latest, time)
  end
  return kept
end

local function unspill(i, field)
  local gone, members, at = ARGV[3 + count + i], {}, 1
  while at <= #gone do
    local stop = at + 3 + length('>I4', gone, at)
    members[#members + 1], at = field .. sub(gone, at + 4, stop), stop + 1
  end
  each('ZREM', KEYS[3], members, 1, #members)
end

prune(4, 3 + count, keep, unspill)
enqueue_fields(KEYS[4], latest, list)
return {}
