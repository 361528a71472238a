<?xml version="1.0" encoding="UTF-8"?>
<!-- A case moves on once its task is closed, this round's parent is approved,
     and so is every child. -->
<event-wait-activity id="10">
  <event-wait wait-on-all-events="true">
    <events>
      <!-- One record: the key is an attribute of a plain WDO. -->
      <event identifier="1" event-class="Task" event-type="Close">
        <event-match-attribute wdo-name="Context_Task" name="taskID"/>
      </event>

      <!-- One record: the loop's counter picks the parent, counting from 0. -->
      <event identifier="2" event-class="Parent" event-type="Approve">
        <event-match-attribute wdo-name="ParentList[Context_Loop.loopCount]" name="identifier"/>
      </event>

      <!-- One record for each child in the list. -->
      <event identifier="3" event-class="Child" event-type="Approve">
        <event-match-attribute wdo-name="ChildDetails" name="identifier"/>
        <multiple-occurring-event>
          <list-wdo-name>ChildDetails</list-wdo-name>
        </multiple-occurring-event>
      </event>
    </events>
  </event-wait>
</event-wait-activity>
