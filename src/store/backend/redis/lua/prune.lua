-- Comes before the scripts that remove entries from keys. KEYS[2] is keys, and KEYS[3] spill.
local SPILLED, sub, length = '\0\0\0\0', string.sub, struct.unpack

-- Rewrites the fields ARGV[first..last]. For the i-th of them, keep(i, packed) returns the packed
-- entries that stay, and unspill(i, field) removes spilled ones.
local function prune(first, last, keep, unspill)
  local olds = get(KEYS[2], ARGV, first, last)
  local set, sets, delete = {}, 0, {}
  for i = 1, last - first + 1 do
    local field, old = ARGV[first + i - 1], olds[i]
    if old then
      local new
      if length('>I4', old) == 0 then
        unspill(i, field)
        local left = call('ZRANGEBYLEX', KEYS[3], '[' .. field, '(' .. field .. '\255', 'LIMIT', '0', '1')
        new = (left[1] and SPILLED or '') .. keep(i, sub(old, 5))
      else
        new = keep(i, old)
      end
      if new == '' then
        delete[#delete + 1] = field
      elseif new ~= old then
        set[sets + 1], set[sets + 2], sets = field, new, sets + 2
      end
    end
  end
  each('HSET', KEYS[2], set, 1, sets)
  each('HDEL', KEYS[2], delete, 1, #delete)
end

