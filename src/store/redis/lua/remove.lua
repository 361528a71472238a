-- Removes the given entries from keys.
-- KEYS: meta, keys, spill
-- ARGV: stamp, the fields, and for each of them the packed entries to remove
-- Reply: nothing; or the error RESTAMPED
if restamped() then return redis.error_reply('RESTAMPED stamp') end
local count, find = (#ARGV - 1) / 2, string.find

local function keep(i, packed)
  local gone = ARGV[1 + count + i]
  local several
  if length('>I4', gone) + 4 == #gone then
    -- Nearly always there is one entry to remove, which came first and is there once.
    if find(packed, gone, 1, true) == 1 and not find(packed, gone, #gone + 1, true) then
      return sub(packed, #gone + 1)
    end
  else
    several = {}
    local at = 1
    while at <= #gone do
      local stop = at + 3 + length('>I4', gone, at)
      several[sub(gone, at, stop)], at = true, stop + 1
    end
  end
  local kept, at = '', 1
  while at <= #packed do
    local stop = at + 3 + length('>I4', packed, at)
    local entry = sub(packed, at, stop)
    if entry ~= gone and not (several and several[entry]) then kept = kept .. entry end
    at = stop + 1
  end
  return kept
end

local function unspill(i, field)
  local gone, members, at = ARGV[1 + count + i], {}, 1
  while at <= #gone do
    local stop = at + 3 + length('>I4', gone, at)
    members[#members + 1], at = field .. sub(gone, at + 4, stop), stop + 1
  end
  each('ZREM', KEYS[3], members, 1, #members)
end

prune(2, 1 + count, keep, unspill)
return {}
