-- Comes before the scripts that list keys whose entries are to expire.

-- Queues fields to expire: the member is 'H', the time in 6 bytes, and the fields.
local function enqueue_fields(queue, time, list)
  if list[1] then
    call('ZADD', queue, time, struct.pack('>c1I6', 'H', time) .. table.concat(list))
  end
end

