-- Comes before the scripts that list keys whose entries are to expire.

-- The 4 bytes that come before a packed entry of each length.
local prefix = setmetatable({}, { __index = function(known, length)
  known[length] = struct.pack('>I4', length)
  return known[length]
end })

-- Queues packed fields to expire: the member is 'H', the time in 6 bytes, and the fields.
local function enqueue_fields(queue, time, list)
  if list[1] then
    call('ZADD', queue, time, struct.pack('>c1I6', 'H', time) .. table.concat(list))
  end
end

