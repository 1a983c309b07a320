<?xml version="1.0" encoding="UTF-8"?>
<!-- Xfwm makes many requests for each of these, at its start and whenever typing remaps a key.
     So there are few, which also leaves the other combinations to programs. -->
<channel name="xfce4-keyboard-shortcuts" version="1.0">
  <property name="xfwm4" type="empty">
    <property name="default" type="empty">
      <property name="Escape" type="string" value="cancel_key"/>
      <property name="&lt;Alt&gt;Tab" type="string" value="cycle_windows_key"/>
      <property name="&lt;Alt&gt;&lt;Shift&gt;Tab" type="string" value="cycle_reverse_windows_key"/>
      <property name="&lt;Alt&gt;F4" type="string" value="close_window_key"/>
      <property name="&lt;Alt&gt;F10" type="string" value="maximize_window_key"/>
    </property>
  </property>
</channel>
