<mujoco model="furuta">
  <!-- A desktop rotary pendulum. A motor turns the arm, and the rod swings freely from its end. -->
  <option timestep="0.002" integrator="implicitfast">
    <flag contact="disable"/>
  </option>
  <visual>
    <headlight ambient="0.5 0.5 0.5"/>
    <global offwidth="360" offheight="270"/>
  </visual>
  <asset>
    <texture type="skybox" builtin="flat" rgb1="1 1 1" rgb2="1 1 1" width="8" height="48"/>
  </asset>
  <default>
    <geom contype="0" conaffinity="0"/>
  </default>

  <worldbody>
    <camera pos="0.44 -0.2 0.3" xyaxes="0.41 0.91 0 -0.26 0.12 0.96"/>
    <geom type="box" pos="0 0 0.075" size="0.04 0.04 0.075" rgba="0.3 0.3 0.33 1"/>
    <body name="arm" pos="0 0 0.16">
      <!-- The damping includes the motor's back EMF. -->
      <joint name="arm" axis="0 0 1" damping="4.8e-4" armature="4e-6"/>
      <geom type="capsule" fromto="0 0 0 0.085 0 0" size="0.005" mass="0.095" rgba="0 0.45 0.7 1"/>
      <body name="rod" pos="0.085 0 0">
        <!-- Its angle is zero when the rod hangs. -->
        <joint name="rod" axis="1 0 0" damping="5e-5"/>
        <geom type="capsule" fromto="0 0 0 0 0 -0.129" size="0.004" mass="0.024" rgba="0.9 0.6 0 1"/>
      </body>
    </body>
  </worldbody>

  <actuator>
    <motor name="volts" joint="arm" gear="0.005" ctrlrange="-6 6"/>
  </actuator>
  <sensor>
    <jointpos name="arm_angle" joint="arm"/>
    <jointpos name="rod_angle" joint="rod"/>
  </sensor>
</mujoco>
