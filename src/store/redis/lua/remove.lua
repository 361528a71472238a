-- Removes the given entries from keys.
-- KEYS: meta, keys, spill
-- ARGV: stamp, the fields, and for each of them the packed entries to remove
-- Reply: nothing; or the error RESTAMPED
if restamped() then return redis.error_reply('RESTAMPED stamp') end
local count = (#ARGV - 1) / 2

local function keep(i, packed)
  local gone = ARGV[1 + count + i]
  -- Nearly always there is one entry to remove, and no need for a table.
  local several
  if length('>I4', gone) + 4 < #gone then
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
